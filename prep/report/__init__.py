"""What people read: the list of recipes and stores, and pages of pictures."""
