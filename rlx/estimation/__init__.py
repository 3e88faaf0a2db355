"""Monte Carlo estimates of areas, integrals and expectations."""
