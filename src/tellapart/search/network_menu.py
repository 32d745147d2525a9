"""The words of ``--method`` that name networks."""

from tellapart.search.menu import Item

TRAINING = {
    "epochs": "20 and at least 300 steps; within a budget, up to ten times that",
    "steps": "in place of epochs",
    "batch_size": "16 to 128, by the number of images",
    "optimizer": "muon, adamw or sgd; muon, but adamw for mlp and finetune",
    "learning_rate": "at the peak of the schedule; what suits the optimizer",
    "weight_decay": "0.05, or 0.0005 for sgd",
    "label_smoothing": "0.1",
    "shift": "most, as a share of the side; what suits the network",
    "rotation": "most, in degrees; what suits the network",
    "scale": "most magnification, as in 0.2 for 0.8 to 1.2; what suits the network",
    "crop": "most that is cut off, as a share of each side; 0",
    "colour": "most change of brightness, contrast, saturation and tint; what suits the images",
    "erase": "side of an erased rectangle, as a share; 0",
    "mirror": "true, false, or auto for held-out images to decide; auto",
    "views": "moved copies to average in prediction, up to 9; 1",
    "size": "side of the images; their own, up to 64, or planned for finetune",
    "precision": "auto, float32 or bfloat16; auto",
}
"""The options of every network."""
LISTS = ("hidden", "channels", "kernel", "stride", "at")

_DENSE = {
    "hidden": "widths of the dense layers, or none; 256,256",
    "batch_norm": "true",
    "dropout": "0.1",
}
_CONVOLUTIONS = (
    {
        "channels": "filters of each stage; 32,64,128 and so on, by the size",
        "depth": "convolutions in a stage; 2",
        "kernel": "for all stages or each; 3",
        "stride": "for all stages or each; 1",
        "padding": "none, zeros, mean, replicate, reflect, circular or a constant; zeros",
        "pooling": "max, mean, fractional or none; max, but none for boards",
        "head": "flatten or mean; flatten",
    }
    | _DENSE
    | {"hidden": "widths of dense layers before the last; none"}
)

NETWORKS = {
    "mlp": Item("dense layers", "nets.estimators.MLPClassifier", _DENSE),
    "cnn": Item(
        "a convolutional network, on any number of bands",
        "nets.estimators.CNNClassifier",
        _CONVOLUTIONS,
    ),
    "resnet": Item(
        "a residual network",
        "nets.estimators.ResNetClassifier",
        {
            "layers": "6n + 2; 20",
            "width": "filters of the first stage; 16",
            "stochastic_depth": "chance of skipping the last block in training; 0",
        },
    ),
    "stn": Item(
        "cnn with a spatial transformer; with channels=none, mlp with one",
        "nets.estimators.STNClassifier",
        {
            "kind": "affine, attention, zoom or shift; affine",
            "at": "stages before each transformer, as in 0,0 for two on the input; 0",
            "windows": "side by side; 1",
            "zoom": "a window's side at the start, as a share; 1",
            "shrink": "how many times smaller its output is; 1",
            "localiser": "convolutional or dense; convolutional",
            "localiser_rate": "its share of the learning rate; 0.1",
        }
        | _CONVOLUTIONS,
    ),
    "finetune": Item(
        "--backbone, trained on from its linear head",
        "nets.finetune.FineTuneClassifier",
        {
            "depth": "early, middle or late, where the backbone is cut off; planned",
            "pool": "mean or grid; planned",
            "blocks": "how many of the last are trained; planned",
            "layer_decay": "each block's share of the next one's rate; 0.8",
        },
    ),
}
