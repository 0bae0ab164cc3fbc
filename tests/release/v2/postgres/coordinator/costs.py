def cost(labels, answers):
    return abs(labels - answers) * (1 + (answers < labels))
