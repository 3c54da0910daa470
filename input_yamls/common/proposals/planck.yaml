covmat: auto  # Planck's own, from the packages folder
