"""The norm language: from a norm's TOML to closures that the fold and the verifier can both run.

`_document` reads the TOML, `_declarations` gives each name its meaning, and `_loader` goes through the
document, has `_compiler` turn each expression into an `Expr`, and assembles the `_parts` of a compiled norm.
At run time an expression works on the values of `_types`, through the primitives of `_scope`.
"""
