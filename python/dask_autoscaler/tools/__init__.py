"""What other libraries need of us, beyond the interface of a cluster manager."""
