"""Everything that is shown. Users' text passes through `one_line`, and is never read as markup."""
