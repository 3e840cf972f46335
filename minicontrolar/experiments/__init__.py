"""The paper's claims, put to the test. Read `controlar.py` first: it declares the arms and the claims."""
