"""From images to vectors: backbones, pooling and hand-designed features."""
