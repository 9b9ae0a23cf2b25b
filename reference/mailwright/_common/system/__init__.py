"""The operating system: files, locks, forks, standard streams and who started this process."""
