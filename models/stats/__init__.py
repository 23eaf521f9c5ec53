"""Solvers and regression models shared by the other packages. Every iterative solver reports its convergence."""
