"""The import-linter contract that keeps each package's modules to itself. `pyproject.toml` applies it."""

from importlinter import Contract, ContractCheck, fields, output


class FacesContract(Contract):
    """From outside a package of the `container`, only `package` and `package._internal` may be imported.

    The container's plain modules, such as `_errors`, have nothing inside them, and so are open to all.
    """

    container = fields.StringField()

    def check(self, graph, verbose):
        violations = []
        for package in graph.find_children(self.container):
            inside = graph.find_descendants(package)
            for hidden in inside - {f"{package}._internal"}:
                for outsider in graph.find_modules_that_directly_import(hidden) - inside - {package}:
                    for found in graph.get_import_details(importer=outsider, imported=hidden):
                        violations.append((outsider, found["line_number"], hidden, package))
        return ContractCheck(kept=not violations, metadata={"violations": sorted(violations)})

    def render_broken_contract(self, check):
        for outsider, line, hidden, package in check.metadata["violations"]:
            output.print_error(f"{outsider}:{line} imports {hidden}; use {package}._internal", bold=False)
