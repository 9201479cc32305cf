"""What each role of `daimon worker` does with its partitions."""
