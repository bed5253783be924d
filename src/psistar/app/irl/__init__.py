"""What `psistar irl` reads, saves and draws."""
