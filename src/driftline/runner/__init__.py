"""Execute suites, grade their trials and store the runs."""
