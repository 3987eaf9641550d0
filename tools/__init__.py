"""What makes the generated files: python -m tools"""
