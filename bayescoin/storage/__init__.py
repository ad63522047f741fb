"""Results as files, and back."""
