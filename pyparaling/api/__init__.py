"""What `import pyparaling` offers."""
