"""`kneeml adapt`: fitting a finished model to another hospital's labelled cases."""
