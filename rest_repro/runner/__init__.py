"""Internal. Runs hubs over targets and seeds, joins the ground truth, and writes the result folder."""
