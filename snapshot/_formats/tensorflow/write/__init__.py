"""Writing a folder that `tf.data.Dataset.load` reads."""
