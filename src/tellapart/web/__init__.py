"""What a browser or another program talks to: the labelling page and the prediction server."""
