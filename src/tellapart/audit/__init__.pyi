from .finding import find_duplicates as find_duplicates
from .finding import find_groups as find_groups
from .finding import find_leaks as find_leaks
from .finding import find_shortcuts as find_shortcuts
from .fragility import recall_by_cluster as recall_by_cluster
from .fragility import robustness as robustness
from .stresses import stress as stress
from .suspects import find_suspects as find_suspects
