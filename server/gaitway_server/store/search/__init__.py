"""1:N and 1:1 matching against stored templates."""
