"""The minimiser beneath fits, profiles and toys."""
