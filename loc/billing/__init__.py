"""What requests cost: the models' prices, each request's charge, and the charge without us."""
