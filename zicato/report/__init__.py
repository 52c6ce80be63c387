"""What people read. Nothing here can change a score or a decision."""
