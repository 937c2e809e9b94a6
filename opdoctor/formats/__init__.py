"""Readers for file formats. They judge nothing and run nothing."""
