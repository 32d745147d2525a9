"""What people read: the page, the text and the tables. No arithmetic of its own."""
