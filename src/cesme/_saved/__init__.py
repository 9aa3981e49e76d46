"""The model as it is kept in `uns`: what it holds, its schema, and migrations from earlier formats."""
