"""Assembly and temporary storage of uploaded media."""
