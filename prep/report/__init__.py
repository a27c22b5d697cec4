"""What people read: progress, summaries and pages of pictures."""
