"""What `cil learn` prints and draws."""
