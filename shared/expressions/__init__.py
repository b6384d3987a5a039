"""JMESPath expressions, and the arithmetic, text functions and work limit that templates share with them.

The jmespath library's public interface, `search` and custom functions, cannot check an expression before it runs or say
what it reads. So this package relies on three undocumented things, which tests/libraries/test_jmespath.py checks:

- The syntax tree: dicts with `type`, `value` and `children`.
- The `visit_*` methods and the `COMPARATOR_FUNC` table of `TreeInterpreter`, some of which are overridden.
- `Functions.FUNCTION_TABLE`, which has each function's signature.
"""
