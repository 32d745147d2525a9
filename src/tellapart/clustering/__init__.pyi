from .kmeans import KMeans as KMeans
from .mixture import GaussianMixture as GaussianMixture
from .tree import HierarchicalKMeans as HierarchicalKMeans
