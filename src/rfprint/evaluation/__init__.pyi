from .datasets import torch_datasets as torch_datasets
from .recipe import Recipe as Recipe
from .recipe import load_recipe as load_recipe
from .recipe import recipe_names as recipe_names
from .results import Evaluation as Evaluation
from .results import Result as Result
from .results import StrangerResult as StrangerResult
from .study import evaluate as evaluate
