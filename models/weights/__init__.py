"""Nonresponse and attrition weights. docs/methods/weights.md describes the method."""
