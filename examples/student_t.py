import likreg as lr


@lr.family(mu="real", sigma="positive", df="positive", mean=lambda mu: mu)
def student(y, mu, sigma, df):  # Student-t regression, as a family of one's own
    return lr.dist.student_t.logpdf(y, mu, sigma, df)


fit = lr.fit(["Balance ~ Limit + Income + Student", "sigma ~ Limit"], lr.datasets.credit(), family=student)
clustered = fit.with_cov("cluster", by="Age")
print(clustered.summary(), fit.confint("profile", params="df"), fit.test("sigma.Limit = 0", method="lr"), sep="\n")
print(clustered.derive(lambda p: {"Student, in units of Limit": p["Student[T.Yes]"] / p["Limit"]}))
print(clustered.predict_interval({"Limit": [5000], "Income": [40], "Student": ["Yes"]}))
print(clustered.effects())
