"""Every kind of part that a model file may hold. A file names a kind, never a module or a class."""

from pkgutil import resolve_name

HEADS = {
    "linear": "classifiers.head.LinearHead",
    "neighbours": "classifiers.voting.VotingHead",
    "gaussians": "classifiers.gaussians.GaussianHead",
    "kernel": "classifiers.kernels.KernelHead",
    "trees": "classifiers.trees.TreesHead",
}
STEPS = {
    "pixels": "features.pixels.PixelStep",
    "colour": "features.colour.ColourStep",
    "hog": "features.hog.HogStep",
    "lbp": "features.lbp.LbpStep",
    "sift": "features.sift.SiftStep",
    "patches": "features.patches.PatchStep",
    "polar": "features.polar.PolarStep",
    "tokens": "features.tokens.TokenStep",
    "coded": "coding.step.CodedStep",
}
_INSIDE_STEPS = {
    "quantiser": "coding.quantisation.Quantiser",
    "tree": "clustering.descent.CentreTree",
    "sparse": "coding.sparse.SparseCoder",
    "lcc": "coding.sparse.LocalCoder",
    "llc": "coding.llc.LinearCoder",
    "vlad": "coding.residuals.Vlad",
    "supervector": "coding.residuals.SuperVectorCoder",
    "fisher": "coding.residuals.FisherCoder",
    "rbm": "coding.units.RbmCoder",
    "autoencoder": "coding.units.AutoencoderCoder",
}
BESIDE_MEMBERS = {
    "decision": "evaluation.decision.Decision",
    "metric": "evaluation.metric.Metric",
    "policy": "evaluation.policy.Policy",
    "baseline": "model.evidence.Baseline",
    "evidence": "model.evidence.Evidence",
    "sketch": "features.sketch.Sketch",
    "novelty": "evaluation.novelty.Novelty",
}
"""Each is the key of the manifest, and the field of a model, of the same name."""
THRESHOLDS = {"thresholds": "evaluation.each_label.Thresholds"}
_ALL = THRESHOLDS | HEADS | STEPS | _INSIDE_STEPS | BESIDE_MEMBERS


def kind_of(part: type) -> str:
    home = f"{part.__module__}.{part.__name__}".removeprefix("tellapart.")
    return {home: kind for kind, home in _ALL.items()}[home]


def class_of(kind: str) -> type:
    if kind not in _ALL:
        raise ValueError(f"the part {kind!r} is unknown")
    return resolve_name(f"tellapart.{_ALL[kind]}")
