"""The types that every stage passes on, whatever the model predicts, and their stored form."""
