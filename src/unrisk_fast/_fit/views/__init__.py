"""Fits that assume views which are independent given the class.

The default estimate has two stages. `unlabelled` fits a mixture to a sample:

    expansion       bounded statistics of each view's scores
    mixture         the model and its likelihood (M5)
    families        its weights as a vector, and the likelihood's curvature in them
    fitting         the maximisation, in ever freer families
    restarts        other starts, for classes that the first fit lost
    canonical       how many classes the views' agreement shows
    dependence      tests of the assumption, with `leftover`, `shared_noise` and `voter_dependence`
    unreadable      rows that no view can read
    naming          which class each component is

`influence` then turns that mixture into means over every row, with their errors:

    basis           the directions in which the posterior may be wrong
    newton          one step from the sample's fit to the population's (M6)
    unbiased        soft labels that do not rest on the mixture (M7)
    linearised      each estimate's influence function

The paper's own estimator is in `moments` and `decomposition`. Throughout, k is the number of
classes, and a view's marginal is the posterior from that view alone.
"""
