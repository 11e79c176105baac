"""What `snapshot.torch` is made of. Importing any of these modules imports PyTorch."""
