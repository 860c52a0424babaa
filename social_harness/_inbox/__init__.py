"""The web page through which a person approves, answers and reads what their agent did."""
