from . import keying as keying
from .entropy import entropy_map as entropy_map
from .gabor import gabor_image as gabor_image
from .gabor import gabor_transform as gabor_transform
from .tiles import select_tiles as select_tiles
from .wavelet_statistics import dwtws as dwtws
from .wavelets import cwt as cwt
