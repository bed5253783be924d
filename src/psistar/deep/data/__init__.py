"""Transitions: the expert's, the learner's, and how they are collected."""
