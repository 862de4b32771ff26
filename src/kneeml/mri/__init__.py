"""ACL tears on MRI, by multi-view fusion."""
