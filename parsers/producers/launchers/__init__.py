"""What starts and ends a job: launchers, schedulers and `ranklane run`."""
