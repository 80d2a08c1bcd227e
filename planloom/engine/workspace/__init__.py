"""What an owner keeps: runs, threads, saved plans, notes and corrections."""
