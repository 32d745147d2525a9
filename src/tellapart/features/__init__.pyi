from .transformers import HOG as HOG
from .transformers import LBP as LBP
from .transformers import ColourHistogram as ColourHistogram
from .transformers import DenseSIFT as DenseSIFT
from .transformers import PolarCoordinates as PolarCoordinates
from .transformers import PolarTransform as PolarTransform
from .transformers import RawPixels as RawPixels
from .transformers import WhitenedPatches as WhitenedPatches
