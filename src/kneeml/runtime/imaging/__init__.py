"""Bytes to arrays."""

from .gdcm_import import guard_gdcm

guard_gdcm()
