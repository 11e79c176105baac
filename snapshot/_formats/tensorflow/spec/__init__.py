"""TensorFlow's bytes: compressed streams, records, tensors and the element spec."""
