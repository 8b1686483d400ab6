"""Pictures and tables that show predictions and scores."""
