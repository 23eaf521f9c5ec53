"""An import-linter contract for layered packages whose interface modules all sit above the top layer.

The built-in `layers` contract ranks a package with all its modules, so it cannot express this.
"""

from fnmatch import fnmatch

from importlinter import Contract, ContractCheck, fields, output


class FeatureLayersContract(Contract):
    container = fields.StringField()
    layers = fields.ListField(subfield=fields.StringField())
    """Packages of `container`, lowest first."""
    interface_modules = fields.ListField(subfield=fields.StringField())
    """Patterns of module names, relative to `container`, that may import anything."""

    def get_rank(self, module):
        """Raises `ValueError` for a module that is neither in a layer nor an interface module."""
        name = module.removeprefix(f"{self.container}.")
        if any(fnmatch(name, pattern) for pattern in self.interface_modules):
            return len(self.layers)
        return self.layers.index(name.partition(".")[0])

    def check(self, graph, verbose):
        ranks = {module: self.get_rank(module) for module in graph.find_descendants(self.container)}
        upward_imports = [
            f"{importer} -> {imported}"
            for importer in sorted(ranks)
            for imported in sorted(graph.find_modules_directly_imported_by(importer))
            if ranks.get(imported, -1) > ranks[importer]
        ]
        return ContractCheck(kept=not upward_imports, metadata={"upward_imports": upward_imports})

    def render_broken_contract(self, check):
        for upward_import in check.metadata["upward_imports"]:
            output.print_error(upward_import)
