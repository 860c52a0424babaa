"""The norm language: from a norm's TOML to closures that the fold and the verifier can both run.

`_document` parses the TOML, and the norm's version picks one of the `_dialects`, which says how it is read
and which functions it has. `_declarations` gives each name its meaning, and `_loader` goes through the
document, has `_compiler` turn each expression into an `Expr`, and assembles the `_parts` of a compiled norm.
At run time `_universe` reads JSON as the values of `_types`, and an expression works on those through the
primitives of `_scope`.
"""
