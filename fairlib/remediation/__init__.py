"""The search for a less discriminatory alternative, saved models and debiasing."""
